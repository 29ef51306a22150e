/* What the programs share. The one argument is the number of steps; the problem's size is fixed.
 *
 * Their inner loops are mostly recurrences. On a shared host those keep their speed from run to
 * run, where loops that fill the core's pipelines change it by a third. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD

static int rank, ranks;

/* Returns a result, so that the compiler keeps the work. */
static double run(int steps);

static double *filled(long length) {
    double *values = malloc(length * sizeof(double));
    for (long i = 0; i < length; i++) values[i] = 1 + (i + rank) % 7 / 8.0;
    return values;
}

static inline int neighbour(int offset) {
    return rank + offset < 0 || rank + offset >= ranks ? MPI_PROC_NULL : rank + offset;
}

int main(int count, char **arguments) {
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    double result = run(atoi(arguments[1]));
    if (rank == 0) printf("%g\n", result);
    return MPI_Finalize();
}
