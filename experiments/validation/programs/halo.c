/* Heat in a box cut into slabs. Faces of 128 KiB are posted before the interior is computed. */
#include "program.h"

enum { SIDE = 128, FACE = SIDE * SIDE, DEPTH = 56 };

static void relax(double *restrict new, const double *restrict old, int first, int last) {
    for (long i = first * FACE; i < (last + 1) * FACE; i++) {
        double around = old[i + 1] + old[i - SIDE] + old[i + SIDE] + old[i - FACE] + old[i + FACE];
        new[i] = (around + new[i - 1]) / 6;
    }
}

static double run(int steps) {
    int planes = DEPTH / ranks;
    double *old = filled((planes + 2) * FACE), *new = filled((planes + 2) * FACE);
    for (int step = 0; step < steps; step++) {
        MPI_Request requests[4];
        MPI_Irecv(old, FACE, MPI_DOUBLE, neighbour(-1), 0, WORLD, requests);
        double *beyond = old + (planes + 1) * FACE;
        MPI_Irecv(beyond, FACE, MPI_DOUBLE, neighbour(1), 0, WORLD, requests + 1);
        MPI_Isend(old + FACE, FACE, MPI_DOUBLE, neighbour(-1), 0, WORLD, requests + 2);
        MPI_Isend(old + planes * FACE, FACE, MPI_DOUBLE, neighbour(1), 0, WORLD, requests + 3);
        relax(new, old, 2, planes - 1);
        MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
        relax(new, old, 1, 1);
        relax(new, old, planes, planes);
        double *spare = old;
        old = new, new = spare;
    }
    return old[FACE];
}
