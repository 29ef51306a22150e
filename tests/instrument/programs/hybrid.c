/* Two OpenMP threads, of which the second has three times the work. */
#include <mpi.h>
#include <omp.h>
#include <stdio.h>
#include <time.h>

static void work(long ms) {
    struct timespec start, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    do clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    while ((now.tv_sec - start.tv_sec) * 1000000000 + now.tv_nsec - start.tv_nsec < ms * 1000000);
}

int main(void) {
    int threading, sum = 0;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &threading);
    for (int step = 0; step < 3; step++) {
#pragma omp parallel num_threads(2)
        {
            work(omp_get_thread_num() ? 15 : 5);
#pragma omp barrier
#pragma omp critical
            sum++;
        }
        work(10);
        MPI_Barrier(MPI_COMM_WORLD);
    }
#pragma omp parallel for num_threads(2) schedule(dynamic) reduction(+ : sum)
    for (int index = 0; index < 100; index++) sum += index;
    printf("%d\n", sum);
    return MPI_Finalize();
}
