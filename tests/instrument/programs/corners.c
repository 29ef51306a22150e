/* Rarer uses of MPI on two ranks; or a spawn, given a command and its folder. */
#include <mpi.h>
#include <pthread.h>
#include <time.h>
#if OMPI_MAJOR_VERSION == 4
#include <mpi-ext.h>
#define MPI_Allreduce_init MPIX_Allreduce_init
#define MPI_Bcast_init MPIX_Bcast_init
#endif

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
static int rank, out, in;
static MPI_Request requests[2];

static void highest_tag(void) {
    int *tag, known;
    MPI_Message message;
    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &tag, &known);
    MPI_Sendrecv(&out, 1, MPI_INT, 1 - rank, *tag, &in, 1, MPI_INT, 1 - rank, *tag, WORLD, IGNORE);
    MPI_Irecv(&in, 1, MPI_INT, 1 - rank, *tag, WORLD, requests);
    MPI_Send(&out, 1, MPI_INT, 1 - rank, *tag, WORLD);
    MPI_Wait(requests, IGNORE);
    MPI_Isend(&out, 1, MPI_INT, 1 - rank, *tag, WORLD, requests);
    MPI_Mprobe(1 - rank, *tag, WORLD, &message, IGNORE);
    MPI_Mrecv(&in, 1, MPI_INT, &message, IGNORE);
    MPI_Wait(requests, IGNORE);
}

static void started_in_any_order(void) {
    int shared = 0;
    MPI_Allreduce_init(&out, &in, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Bcast_init(&shared, 1, MPI_INT, 0, WORLD, MPI_INFO_NULL, &requests[1]);
    for (int turn = 0; turn < 2; turn++) {
        MPI_Start(&requests[rank]);
        MPI_Start(&requests[1 - rank]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    for (int index = 0; index < 2; index++) MPI_Request_free(&requests[index]);
}

static int nothing(void) { return MPI_SUCCESS; }

static void other_requests(void) {
    MPI_File file;
    MPI_Win window;
    int *memory;
    MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_iwrite_at(file, 4 * rank, &out, 1, MPI_INT, &requests[0]);
    MPI_Irecv(&in, 1, MPI_INT, 1 - rank, 1, WORLD, &requests[1]);
    MPI_Send(&out, 1, MPI_INT, 1 - rank, 1, WORLD);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_File_close(&file);

    MPI_Win_allocate(sizeof in, 1, MPI_INFO_NULL, WORLD, &memory, &window);
    MPI_Win_lock_all(0, window);
    MPI_Rget(&in, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, window, requests);
    MPI_Wait(requests, IGNORE);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);

    MPI_Grequest_start((void *)nothing, (void *)nothing, (void *)nothing, NULL, requests);
    MPI_Grequest_complete(*requests);
    MPI_Wait(requests, IGNORE);
}

/* Works for 60 ms before its first call, if it makes one. */
static void *worker(void *calls) {
    struct timespec used;
    do clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    while (used.tv_nsec < 60000000);
    if (calls) MPI_Barrier(WORLD);
    return NULL;
}

static void threads(void) {
    pthread_t thread;
    for (long calls = 0; calls < 2; calls++) {
        pthread_create(&thread, NULL, worker, (void *)calls);
        pthread_join(thread, NULL);
    }
}

static void spawn(char *command, char *folder) {
    MPI_Comm link;
    MPI_Info hints;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "wdir", folder);
    MPI_Comm_spawn(command, MPI_ARGV_NULL, 1, hints, 0, WORLD, &link, MPI_ERRCODES_IGNORE);
    MPI_Barrier(link);
    MPI_Comm_disconnect(&link);
}

int main(int count, char **words) {
    int threading;
    MPI_Comm parent;
    MPI_Init_thread(&count, &words, MPI_THREAD_MULTIPLE, &threading);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) MPI_Barrier(parent), MPI_Comm_disconnect(&parent);
    else if (count > 2) spawn(words[1], words[2]);
    else highest_tag(), started_in_any_order(), other_requests(), threads();
    return MPI_Finalize();
}
