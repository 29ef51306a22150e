/* Bursts of a chosen length between barriers: sweeps KILOBYTES PASSES STEPS.
 * Each burst goes PASSES times over an array that would stay in the cache of a core of its own. */
#include <mpi.h>
#include <stdlib.h>

int main(int count, char **words) {
    MPI_Init(&count, &words);
    int length = atoi(words[1]) * 1024 / sizeof(double), passes = atoi(words[2]);
    volatile double *values = calloc(length, sizeof(double));
    for (int step = atoi(words[3]); step; step--) {
        for (int pass = 0; pass < passes; pass++)
            for (int index = 0; index < length; index += 8) values[index] += 1;
        MPI_Barrier(MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
