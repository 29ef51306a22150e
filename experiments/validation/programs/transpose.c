/* Alternating directions on a matrix held by rows: solve along them, transpose by all-to-all. */
#include "program.h"

enum { SIDE = 512, SWEEPS = 14 };

/* The two sweeps of a tridiagonal solve. */
static void smooth(double *row) {
    for (int i = 1; i < SIDE; i++) row[i] = 0.75 * row[i] + 0.25 * row[i - 1];
    for (int i = SIDE - 2; i >= 0; i--) row[i] = 0.75 * row[i] + 0.25 * row[i + 1];
}

static double run(int steps) {
    int rows = SIDE / ranks, block = rows * rows;
    double *matrix = filled(rows * SIDE), *out = filled(rows * SIDE), *in = filled(rows * SIDE);
    for (int step = 0; step < steps; step++) {
        for (int row = 0; row < rows * SWEEPS; row++) smooth(matrix + row / SWEEPS * SIDE);
        for (int row = 0; row < rows; row++)
            for (int column = 0; column < SIDE; column++)
                out[column * rows + row] = matrix[row * SIDE + column];
        MPI_Alltoall(out, block, MPI_DOUBLE, in, block, MPI_DOUBLE, WORLD);
        for (int peer = 0; peer < ranks; peer++)
            for (int row = 0; row < rows; row++)
                memcpy(matrix + row * SIDE + peer * rows, in + peer * block + row * rows,
                       rows * sizeof(double));
    }
    return matrix[0];
}
