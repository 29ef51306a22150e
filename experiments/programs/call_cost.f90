! Prints the nanoseconds that a call takes in a loop that does nothing else, on one rank.
program call_cost
  use mpi_f08
  implicit none
  integer, parameter :: rounds = 200000
  integer :: round
  double precision :: start, outgoing = 1, incoming
  call MPI_Init()
  start = MPI_Wtime()
  do round = 1, rounds
    call MPI_Allreduce(outgoing, incoming, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD)
  end do
  print '(a, f12.3)', "Allreduce: ", (MPI_Wtime() - start) * 1e9 / rounds
  call MPI_Finalize()
end program
