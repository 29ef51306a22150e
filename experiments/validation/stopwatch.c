/* Preloaded into the real runs: each rank notes when it left MPI_Init and entered MPI_Finalize.
 * It touches no other call. */
#include <mpi.h>
#include <stdio.h>
#include <time.h>

static double started;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

int MPI_Init(int *count, char ***arguments) {
    int code = PMPI_Init(count, arguments);
    started = now();
    return code;
}

int MPI_Finalize(void) {
    printf("\nstopwatch %.6f %.6f\n", started, now());
    fflush(stdout);
    return PMPI_Finalize();
}
