/* A library that Python loads, with MPI calls and an OpenMP runtime of its own. */
#include <mpi.h>

int count_threads(void) {
    int threads = 0;
#pragma omp parallel num_threads(2)
    {
#pragma omp atomic
        threads++;
#pragma omp barrier
    }
    MPI_Allreduce(MPI_IN_PLACE, &threads, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return threads;
}
