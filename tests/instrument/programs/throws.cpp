// An error handler that throws through MPI, as C++ bindings install.
#include <mpi.h>

static void throwing(MPI_Comm *, int *code, ...) { throw *code; }

int main() {
    MPI_Errhandler handler;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_create_errhandler(throwing, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    try {
        MPI_Send(nullptr, 0, MPI_INT, 99, 0, MPI_COMM_WORLD);
    } catch (int) {
        MPI_Barrier(MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
