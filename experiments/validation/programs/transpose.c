/* A 2-D transform of a matrix held by rows: transform the rows, transpose with an all-to-all. */
#include "program.h"

enum { SIDE = 512, TRANSFORMS = 10 };

/* Walsh and Hadamard's butterflies, scaled so that values keep their size. */
static void transform(double *row) {
    for (int half = 1; half < SIDE; half *= 2)
        for (int start = 0; start < SIDE; start += 2 * half)
            for (double *at = row + start; at < row + start + half; at++) {
                double sum = at[0] + at[half], difference = at[0] - at[half];
                at[0] = sum * M_SQRT1_2, at[half] = difference * M_SQRT1_2;
            }
}

static double run(int steps) {
    int rows = SIDE / ranks, block = rows * rows;
    double *matrix = filled(rows * SIDE), *out = filled(rows * SIDE), *in = filled(rows * SIDE);
    for (int step = 0; step < steps; step++) {
        for (int row = 0; row < rows * TRANSFORMS; row++) transform(matrix + row / TRANSFORMS * SIDE);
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
