/* Heat in a box cut into slabs. Faces of 128 KiB are posted before the interior is computed. */
#include "program.h"

enum { SIDE = 128, FACE = SIDE * SIDE, DEPTH = 128 };

static void relax(double *restrict new, const double *restrict old, int first, int last) {
    for (long i = first * FACE; i < (last + 1) * FACE; i++) {
        double around = old[i - 1] + old[i + 1] + old[i - SIDE] + old[i + SIDE];
        new[i] = (around + old[i - FACE] + old[i + FACE] + old[i]) / (7 + 1e-9 * old[i]);
    }
}

static double run(int steps) {
    int planes = DEPTH / ranks;
    double *old = filled((planes + 2) * FACE), *new = filled((planes + 2) * FACE);
    for (int step = 0; step < steps; step++) {
        MPI_Request requests[4];
        MPI_Irecv(old, FACE, MPI_DOUBLE, neighbour(-1), 0, WORLD, requests);
        MPI_Irecv(old + (planes + 1) * FACE, FACE, MPI_DOUBLE, neighbour(1), 0, WORLD, requests + 1);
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
