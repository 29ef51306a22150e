/* Prints the nanoseconds that a call takes in loops that do nothing else, on one rank. */
#include <mpi.h>
#include <stdio.h>

enum { ROUNDS = 200000 };
#define WORLD MPI_COMM_WORLD
#define TIME(name, calls, statements)                                      \
    start = MPI_Wtime();                                                   \
    for (int round = 0; round < ROUNDS; round++) { statements; }           \
    printf("%s: %f\n", name, (MPI_Wtime() - start) * 1e9 / ROUNDS / calls)

int main(void) {
    double start, out = 1, in;
    int found;
    MPI_Request requests[2];
    MPI_Init(NULL, NULL);
    TIME("Irecv, Isend, Waitall", 3, MPI_Irecv(&in, 1, MPI_DOUBLE, 0, 0, WORLD, &requests[0]);
         MPI_Isend(&out, 1, MPI_DOUBLE, 0, 0, WORLD, &requests[1]);
         MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    TIME("Sendrecv", 1,
         MPI_Sendrecv(&out, 1, MPI_DOUBLE, 0, 0, &in, 1, MPI_DOUBLE, 0, 0, WORLD, MPI_STATUS_IGNORE));
    TIME("Allreduce", 1, MPI_Allreduce(&out, &in, 1, MPI_DOUBLE, MPI_SUM, WORLD));
    TIME("empty Iprobe", 1, MPI_Iprobe(0, 1, WORLD, &found, MPI_STATUS_IGNORE));
    return MPI_Finalize();
}
