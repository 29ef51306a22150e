# Calibrated from 2 ranks of MPICH Version: 5.0.2 on vm.
#
# Error of its replay of the benchmarks:
#                             median    worst
#   intranode ping_pong        0.8 %   36.1 %
#   intranode exchange         6.9 %   39.8 %
#   2 ranks barrier            6.6 %    6.6 %
#   2 ranks bcast             59.0 %   66.1 %
#   2 ranks reduce            39.1 %   78.5 %
#   2 ranks allreduce         21.6 %   86.8 %
#   2 ranks allgather         35.2 %   73.7 %
#   2 ranks alltoall          60.4 %   72.3 %
#
# Note: all ranks were on one node, so `network` repeats the costs inside it; to measure the
# network, launch on two nodes or more.
#
# Note: the model misses bcast on 2 ranks, alltoall on 2 ranks by over 50 %; do not trust
# predictions that those calls dominate.
version: 1
name: "node"
model: loggp
cpu:
  per_node: 16
  compute_score: 5.98           # Gflop/s of one core, in plain C on small matrices
  memory_score: 8940MB/s        # one core's triad
network:                        # NOT MEASURED: all ranks were on one node, so this repeats intranode
  links: 1
  latency: 86.9ns
  bandwidth: 4121MB/s
  send_overhead: 266ns
  recv_overhead: 822.6ns
  send_bandwidth: 9187MB/s
  recv_bandwidth: 3314MB/s
  pieces:
    - {from_size: 0, bandwidth: 6281MB/s}
    - {from_size: 1KiB, latency: 62.8ns, bandwidth: 6281MB/s, send_overhead: 388.7ns,
       recv_overhead: 953.7ns, send_bandwidth: 12590MB/s, recv_bandwidth: 11060MB/s}
    - {from_size: 8113B, latency: 0, bandwidth: 11.7GB/s, send_overhead: 306.5ns,
       recv_overhead: 533.5ns, send_bandwidth: unlimited, recv_bandwidth: unlimited}
    - {from_size: 24KiB, latency: 197ns, bandwidth: 15.7GB/s, send_overhead: 499.6ns,
       recv_overhead: 796.1ns, send_bandwidth: unlimited, recv_bandwidth: unlimited}
    - {from_size: 1.5MiB, latency: 0, bandwidth: 7078MB/s, send_overhead: 0, recv_overhead: 0,
       send_bandwidth: unlimited, recv_bandwidth: unlimited}
    - {from_size: 3MiB, latency: 0, send_overhead: 0, recv_overhead: 0, send_bandwidth: 2260GB/s,
       recv_bandwidth: unlimited}
intranode:
  links: 1                      # transfers at once at full speed, each way
  latency: 86.9ns               # the one-way time, less both overheads
  bandwidth: 4121MB/s           # on the wire, for the largest messages
  send_overhead: 266ns          # measured
  recv_overhead: 822.6ns        # measured
  send_bandwidth: 9187MB/s
  recv_bandwidth: 3314MB/s
  pieces:                       # other costs from a size on
    - {from_size: 0, bandwidth: 6281MB/s}
    - {from_size: 1KiB, latency: 62.8ns, bandwidth: 6281MB/s, send_overhead: 388.7ns,
       recv_overhead: 953.7ns, send_bandwidth: 12590MB/s, recv_bandwidth: 11060MB/s}
    - {from_size: 8113B, latency: 0, bandwidth: 11.7GB/s, send_overhead: 306.5ns,
       recv_overhead: 533.5ns, send_bandwidth: unlimited, recv_bandwidth: unlimited}
    - {from_size: 24KiB, latency: 197ns, bandwidth: 15.7GB/s, send_overhead: 499.6ns,
       recv_overhead: 796.1ns, send_bandwidth: unlimited, recv_bandwidth: unlimited}
    - {from_size: 1.5MiB, latency: 0, bandwidth: 7078MB/s, send_overhead: 0, recv_overhead: 0,
       send_bandwidth: unlimited, recv_bandwidth: unlimited}
    - {from_size: 3MiB, latency: 0, send_overhead: 0, recv_overhead: 0, send_bandwidth: 2260GB/s,
       recv_bandwidth: unlimited}
eager_limit: 8113B              # measured
async_progress: false           # measured: a large transfer waits for its ranks to call MPI
collectives:
  reduce_bandwidth: 11GB/s      # measured: MPI_SUM on doubles
calibration:
  hosts: ["vm"]
  processor: "Intel(R) Xeon(R) Processor"
  paths: [intranode]
  error: 0.0078
  fingerprint: "033d3fa24b2b2fca"
