/* Conjugate gradients on a 2-D Laplacian: a step swaps rows of 32 KiB and sums two dot products. */
#include "program.h"

enum { WIDTH = 4096, HEIGHT = 64 };

static double dot(const double *left, const double *right, long length) {
    double own = 0, sum;
    for (long i = 0; i < length; i++) own += left[i] * right[i];
    MPI_Allreduce(&own, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD);
    return sum;
}

static void shift(double *from, double *to, int way) {
    MPI_Sendrecv(from, WIDTH, MPI_DOUBLE, neighbour(way), 0, to, WIDTH, MPI_DOUBLE, neighbour(-way),
                 0, WORLD, MPI_STATUS_IGNORE);
}

static double run(int steps) {
    long length = WIDTH * (HEIGHT / ranks);
    double *x = filled(length), *residual = filled(length), *product = filled(length), norm = 0;
    double *direction = (double *)calloc(length + 2 * WIDTH, sizeof(double)) + WIDTH;
    for (int step = 0; step < steps; step++) {
        if (step % 50 == 0) { /* a new right-hand side, before the residual underflows */
            for (long i = 0; i < length; i++) direction[i] = residual[i] = 1 + (i + step) % 11;
            norm = dot(residual, residual, length);
        }
        shift(direction + length - WIDTH, direction - WIDTH, 1);
        shift(direction, direction + length, -1);
        for (long i = 0; i < length; i++)
            product[i] = 4 * direction[i] - direction[i - 1] - direction[i + 1] -
                         direction[i - WIDTH] - direction[i + WIDTH];
        double alpha = norm / dot(direction, product, length), before = norm;
        for (long i = 0; i < length; i++) {
            x[i] += alpha * direction[i];
            residual[i] -= alpha * product[i];
        }
        norm = dot(residual, residual, length);
        for (long i = 0; i < length; i++) direction[i] = residual[i] + norm / before * direction[i];
    }
    return x[0];
}
