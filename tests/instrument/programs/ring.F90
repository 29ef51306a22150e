! The same program through each of MPI's three Fortran interfaces.
program ring
#if defined(F08)
  use mpi_f08
  implicit none
  type(MPI_Request) :: request
  type(MPI_Comm) :: comm
#elif defined(MODULE)
  use mpi
  implicit none
  integer :: request, comm
#else
  implicit none
  include "mpif.h"
  integer :: request, comm
#endif
  integer :: rank, step, error
  double precision :: outgoing(10), incoming(10)
  call MPI_Init(error)
  call MPI_Comm_dup(MPI_COMM_WORLD, comm, error)
  call MPI_Comm_rank(comm, rank, error)
  outgoing = 1
  do step = 1, 3
    call MPI_Irecv(incoming, 10, MPI_DOUBLE_PRECISION, MPI_ANY_SOURCE, 7, comm, request, error)
    call MPI_Send(outgoing, 10, MPI_DOUBLE_PRECISION, 1 - rank, 7, comm, error) ! in the loop
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)
    call MPI_Barrier(comm, error)
  end do
  call MPI_Pcontrol(0)
  call MPI_Barrier(comm, error)
  call MPI_Pcontrol(1)
  call MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, incoming, 2, MPI_DOUBLE_PRECISION, comm, error)
  call MPI_Finalize(error)
end program
