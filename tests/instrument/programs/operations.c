/* Every kind of operation, on three ranks. A message's tag says which case it belongs to. */
#include <mpi.h>
#include <stdlib.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
static int rank, out[4096], in[4096], flag;
static MPI_Request r[8];

static void sender(void) {
    static char attached[4096];
    MPI_Datatype strided;
    MPI_Buffer_attach(attached, sizeof attached);
    MPI_Send(out, 1, MPI_INT, 1, 1, WORLD); /* first send */
    MPI_Ssend(out, 2, MPI_INT, 1, 2, WORLD);
    MPI_Bsend(out, 3, MPI_INT, 1, 3, WORLD);
    MPI_Barrier(WORLD);
    MPI_Rsend(out, 4, MPI_INT, 1, 4, WORLD);
    for (int i = 0; i < 3; i++) MPI_Isend(out, 5 + i, MPI_INT, 1, 5 + i, WORLD, &r[i]);
    MPI_Wait(&r[2], IGNORE);
    MPI_Waitall(2, r, MPI_STATUSES_IGNORE);
    MPI_Issend(out, 8, MPI_INT, 1, 8, WORLD, r);
    do MPI_Test(r, &flag, IGNORE); while (!flag);
    MPI_Isend(out, 9, MPI_INT, 1, 9, WORLD, r);
    MPI_Request_free(r);
    for (int tag = 10; tag <= 13; tag++) MPI_Send(out, tag, MPI_INT, 1, tag, WORLD);
    MPI_Type_vector(3, 2, 100, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    MPI_Send(out, 2, strided, 1, 14, WORLD);
    MPI_Type_free(&strided);
    MPI_Send_init(out, 15, MPI_INT, 1, 15, WORLD, r);
    for (int i = 0; i < 2; i++) MPI_Start(r), MPI_Wait(r, IGNORE);
    MPI_Wait(r, IGNORE); /* inactive */
    MPI_Request_free(r);
    MPI_Send(out, 16, MPI_INT, 1, 16, WORLD);
    MPI_Send(out, 1, MPI_INT, MPI_PROC_NULL, 99, WORLD);
    MPI_Isend(out, 1, MPI_INT, MPI_PROC_NULL, 99, WORLD, r);
    MPI_Wait(r, IGNORE);
}

static void receiver(void) {
    MPI_Message message;
    int index, done;
    MPI_Irecv(in, 99, MPI_INT, 0, 16, WORLD, r); /* must not take the later message */
    MPI_Cancel(r);
    MPI_Wait(r, IGNORE);
    MPI_Recv(in, 99, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, IGNORE);
    MPI_Recv(in, 99, MPI_INT, 0, MPI_ANY_TAG, WORLD, IGNORE);
    MPI_Recv(in, 99, MPI_INT, 0, 3, WORLD, IGNORE);
    MPI_Irecv(in, 99, MPI_INT, MPI_ANY_SOURCE, 4, WORLD, &r[1]);
    MPI_Barrier(WORLD);
    MPI_Waitany(2, r, &index, IGNORE);
    MPI_Irecv(in, 99, MPI_INT, 0, MPI_ANY_TAG, WORLD, &r[1]);
    MPI_Waitsome(2, r, &done, &index, MPI_STATUSES_IGNORE);
    MPI_Irecv(in, 99, MPI_INT, 0, 6, WORLD, &r[1]);
    do MPI_Testall(2, r, &flag, MPI_STATUSES_IGNORE); while (!flag);
    MPI_Irecv(in, 99, MPI_INT, 0, 7, WORLD, &r[1]);
    do MPI_Testany(2, r, &index, &flag, IGNORE); while (!flag);
    MPI_Irecv(in, 99, MPI_INT, 0, 8, WORLD, &r[1]);
    do MPI_Testsome(2, r, &done, &index, MPI_STATUSES_IGNORE); while (!done);
    MPI_Recv(in, 99, MPI_INT, 0, 9, WORLD, IGNORE);
    MPI_Probe(MPI_ANY_SOURCE, 10, WORLD, IGNORE);
    MPI_Iprobe(0, 10, WORLD, &flag, IGNORE);
    MPI_Recv(in, 99, MPI_INT, 0, 10, WORLD, IGNORE);
    do MPI_Iprobe(0, 11, WORLD, &flag, IGNORE); while (!flag);
    MPI_Recv(in, 99, MPI_INT, 0, 11, WORLD, IGNORE);
    MPI_Mprobe(0, 12, WORLD, &message, IGNORE);
    MPI_Mrecv(in, 99, MPI_INT, &message, IGNORE);
    do MPI_Improbe(0, 13, WORLD, &flag, &message, IGNORE); while (!flag);
    MPI_Imrecv(in, 99, MPI_INT, &message, r);
    MPI_Wait(r, IGNORE);
    MPI_Recv(in, 99, MPI_INT, 0, 14, WORLD, IGNORE);
    MPI_Recv_init(in, 99, MPI_INT, MPI_ANY_SOURCE, 15, WORLD, r);
    for (int i = 0; i < 2; i++) MPI_Startall(1, r), MPI_Waitall(1, r, MPI_STATUSES_IGNORE);
    MPI_Request_free(r);
    MPI_Recv(in, 99, MPI_INT, 0, 16, WORLD, IGNORE);
    MPI_Recv(in, 1, MPI_INT, MPI_PROC_NULL, 99, WORLD, IGNORE);
    MPI_Mprobe(MPI_PROC_NULL, 99, WORLD, &message, IGNORE);
    MPI_Mrecv(in, 1, MPI_INT, &message, IGNORE);
}

static void collectives(void) {
    int counts[] = {1, 2, 3}, places[] = {0, 64, 128}, own[] = {rank + 1, rank + 1, rank + 1};
    MPI_Datatype types[] = {MPI_CHAR, MPI_SHORT, MPI_INT};
    MPI_Datatype own_types[] = {types[rank], types[rank], types[rank]};
    void *in_place = rank == 1 ? MPI_IN_PLACE : out;
    MPI_Datatype unless_root = rank == 1 ? MPI_DATATYPE_NULL : MPI_INT;
    MPI_Bcast(out, 5, MPI_INT, 1, WORLD);
    MPI_Reduce(in_place, in, 6, MPI_INT, MPI_SUM, 1, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, in, 7, MPI_INT, MPI_SUM, WORLD);
    MPI_Gather(in_place, rank == 1 ? 999 : 2, unless_root, in, 2, MPI_INT, 1, WORLD);
    MPI_Gatherv(out, rank + 1, MPI_INT, in, rank == 1 ? counts : NULL, places, MPI_INT, 1, WORLD);
    MPI_Scatter(in, 2, MPI_INT, in_place, 2, unless_root, 1, WORLD);
    MPI_Scatterv(out, rank == 1 ? counts : NULL, places, MPI_INT, in, rank + 1, MPI_INT, 1, WORLD);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 2, MPI_INT, WORLD);
    MPI_Allgatherv(out, rank + 1, MPI_INT, in, counts, places, MPI_INT, WORLD);
    MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 2, MPI_INT, WORLD);
    MPI_Alltoallv(out, counts, places, MPI_INT, in, own, places, MPI_INT, WORLD);
    MPI_Alltoallw(out, counts, places, types, in, own, places, own_types, WORLD);
    MPI_Reduce_scatter(out, in, counts, MPI_INT, MPI_SUM, WORLD);
    MPI_Reduce_scatter_block(out, in, 2, MPI_INT, MPI_SUM, WORLD);
    MPI_Scan(out, in, 3, MPI_INT, MPI_SUM, WORLD);
    MPI_Exscan(out, in, 4, MPI_INT, MPI_SUM, WORLD);
    MPI_Iallreduce(out, in, 8, MPI_INT, MPI_SUM, WORLD, &r[0]);
    MPI_Ibarrier(WORLD, &r[1]);
    MPI_Wait(&r[1], IGNORE);
    MPI_Waitall(1, r, MPI_STATUSES_IGNORE);
}

/* The communicator's first rank sends to its last. */
static void use(MPI_Comm comm, int tag) {
    int own, size;
    if (comm == MPI_COMM_NULL) return;
    MPI_Comm_rank(comm, &own);
    MPI_Comm_size(comm, &size);
    if (size > 1 && own == 0) MPI_Send(out, 1, MPI_INT, size - 1, tag, comm);
    if (size > 1 && own == size - 1) MPI_Recv(in, 1, MPI_INT, 0, tag, comm, IGNORE);
    MPI_Comm_free(&comm);
}

static void communicators(void) {
    MPI_Comm a, b, half, inter;
    MPI_Group world, pair;
    MPI_Comm_dup(WORLD, &a);
    MPI_Comm_idup(WORLD, &b, r);
    MPI_Wait(r, IGNORE);
    if (rank == 0) { /* twins, received in the other order */
        MPI_Isend(out, 1, MPI_INT, 2, 20, a, &r[0]);
        MPI_Isend(out, 2, MPI_INT, 2, 20, b, &r[1]);
        MPI_Waitall(2, r, MPI_STATUSES_IGNORE);
    } else if (rank == 2) {
        MPI_Irecv(in, 9, MPI_INT, 0, 20, b, r);
        MPI_Wait(r, IGNORE);
        MPI_Recv(in, 9, MPI_INT, 0, 20, a, IGNORE);
    }
    MPI_Comm_free(&a), MPI_Comm_free(&b);
    MPI_Comm_split(WORLD, rank ? 1 : MPI_UNDEFINED, -rank, &a), use(a, 21);
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, 2, (int[]){2, 0}, &pair);
    MPI_Comm_create(WORLD, pair, &a), use(a, 22);
    if (rank != 1) MPI_Comm_create_group(WORLD, pair, 5, &a), use(a, 23);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &a), use(a, 24);
    MPI_Comm_split(WORLD, rank > 0, rank, &half);
    MPI_Intercomm_create(half, 0, WORLD, rank ? 0 : 1, 77, &inter);
    if (rank == 0) MPI_Send(out, 1, MPI_INT, 1, 25, inter);
    if (rank == 2) MPI_Recv(in, 1, MPI_INT, 0, 25, inter, IGNORE);
    MPI_Bcast(out, 9, MPI_INT, (int[]){1, MPI_PROC_NULL, MPI_ROOT}[rank], inter);
    MPI_Intercomm_merge(inter, rank == 0, &a), use(a, 26);
    MPI_Comm_disconnect(&inter);
}

static void neighbours(void) {
    MPI_Comm ring, graph;
    int counts[] = {100, 200}, from[] = {200, 100}, places[] = {0, 500};
    int next = (rank + 1) % 3, previous = (rank + 2) % 3;
    MPI_Cart_create(WORLD, 1, (int[]){3}, (int[]){0}, 0, &ring);
    MPI_Neighbor_alltoallv(out, counts, places, MPI_INT, in, from, places, MPI_INT, ring);
    MPI_Dist_graph_create_adjacent(WORLD, 1, &previous, MPI_UNWEIGHTED, 1, &next, MPI_UNWEIGHTED,
                                   MPI_INFO_NULL, 0, &graph);
    MPI_Ineighbor_allgather(out, 300, MPI_INT, in, 300, MPI_INT, graph, r);
    MPI_Wait(r, IGNORE);
    MPI_Sendrecv(out, 30, MPI_INT, next, 30, in, 99, MPI_INT, MPI_ANY_SOURCE, 30, WORLD, IGNORE);
    MPI_Sendrecv_replace(out, 31, MPI_INT, next, 31, previous, 31, WORLD, IGNORE);
}

static void windows_and_files(const char *path) {
    MPI_Win window;
    MPI_File file;
    void *memory;
    MPI_Win_allocate(64, 4, MPI_INFO_NULL, WORLD, &memory, &window);
    MPI_Win_fence(0, window);
    MPI_Put(out, 1, MPI_INT, (rank + 1) % 3, 0, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    MPI_File_open(WORLD, path, MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_write_at_all(file, 40 * rank, out, 10, MPI_INT, IGNORE);
    MPI_File_close(&file);
}

int main(int count, char **words) {
    MPI_Init(&count, &words);
    MPI_Comm_rank(WORLD, &rank);
    if (rank == 0) sender();
    else if (rank == 1) receiver();
    else MPI_Barrier(WORLD);
    collectives();
    communicators();
    neighbours();
    windows_and_files(words[1]);
    return MPI_Finalize();
}
