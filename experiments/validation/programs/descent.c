/* Gradient descent with rooted collectives of 96 KiB: the root broadcasts the weights, and gets the
 * sum of the gradients. Higher ranks hold more of the samples. */
#include "program.h"

enum { WEIGHTS = 12288, SAMPLES = 80 };

static double run(int steps) {
    int samples = 2 * SAMPLES * (rank + 1) / (ranks * (ranks + 1));
    double *weights = filled(WEIGHTS), *own = filled(WEIGHTS), *sum = filled(WEIGHTS);
    double *data = filled(WEIGHTS + samples);
    for (int step = 0; step < steps; step++) {
        MPI_Bcast(weights, WEIGHTS, MPI_DOUBLE, 0, WORLD);
        memset(own, 0, WEIGHTS * sizeof(double));
        for (double *sample = data; sample < data + samples; sample++) {
            double error = -1;
            for (int i = 0; i < WEIGHTS; i++) error = 0.999 * error + weights[i] * sample[i];
            for (int i = 0; i < WEIGHTS; i++) own[i] += error * sample[i];
        }
        MPI_Reduce(own, sum, WEIGHTS, MPI_DOUBLE, MPI_SUM, 0, WORLD);
        for (int i = 0; rank == 0 && i < WEIGHTS; i++) weights[i] -= 1e-9 * sum[i];
    }
    return weights[0];
}
