/* Frames of 192 KiB pass through a filter on each rank in turn, by blocking sends. After every
 * eighth, the last rank tells the first what came out. */
#include "program.h"

enum { FRAME = 24576, PASSES = 24, BATCH = 8 };

static double run(int steps) {
    double *frame = filled(FRAME), gain = 1;
    for (int step = 0; step < steps; step++) {
        MPI_Recv(frame, FRAME, MPI_DOUBLE, neighbour(-1), 0, WORLD, MPI_STATUS_IGNORE);
        for (int pass = 0; pass < PASSES / ranks; pass++)
            for (int i = 1; i < FRAME; i++) frame[i] = 0.75 * frame[i] + 0.25 * frame[i - 1];
        MPI_Send(frame, FRAME, MPI_DOUBLE, neighbour(1), 0, WORLD);
        if (step % BATCH < BATCH - 1) continue;
        if (rank == ranks - 1) MPI_Send(frame, 1, MPI_DOUBLE, 0, 1, WORLD);
        if (rank == 0) MPI_Recv(&gain, 1, MPI_DOUBLE, ranks - 1, 1, WORLD, MPI_STATUS_IGNORE);
    }
    return gain;
}
