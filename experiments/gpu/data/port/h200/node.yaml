# Calibrated from 2 ranks of MPICH Version: 5.0.2 on vm.
#
# Error of its replay of the benchmarks:
#                             median    worst
#   intranode ping_pong        1.8 %   31.7 %
#   intranode exchange         7.3 %   40.9 %
#   2 ranks barrier           22.9 %   22.9 %
#   2 ranks bcast             32.2 %   61.6 %
#   2 ranks reduce            32.3 %   81.7 %
#   2 ranks allreduce         27.6 %   84.8 %
#   2 ranks allgather         38.5 %   74.5 %
#   2 ranks alltoall          50.3 %   78.1 %
#
# Note: all ranks were on one node, so `network` repeats the costs inside it; to measure the
# network, launch on two nodes or more.
#
# Note: the model misses alltoall on 2 ranks by over 50 %; do not trust predictions that those
# calls dominate.
version: 1
name: "node"
model: loggp
cpu:
  per_node: 16
  compute_score: 5.31           # Gflop/s of one core, in plain C on small matrices
  memory_score: 7.9GB/s         # one core's triad
network:                        # NOT MEASURED: all ranks were on one node, so this repeats intranode
  links: 1
  latency: 222.8ns
  bandwidth: 7774MB/s
  send_overhead: 218.9ns
  recv_overhead: 669.7ns
  send_bandwidth: 1265MB/s
  recv_bandwidth: 686.1MB/s
  pieces:
    - {from_size: 0, bandwidth: 5208MB/s}
    - {from_size: 512B, latency: 187.6ns, bandwidth: 7742MB/s, send_overhead: 334.5ns,
       recv_overhead: 779.7ns, send_bandwidth: 26770MB/s, recv_bandwidth: 13520MB/s}
    - {from_size: 8113B, latency: 0, bandwidth: 18080MB/s, send_overhead: 250.7ns,
       recv_overhead: 362.8ns, send_bandwidth: unlimited, recv_bandwidth: unlimited}
    - {from_size: 1.5MiB, latency: 0, send_overhead: 0, recv_overhead: 0,
       send_bandwidth: unlimited, recv_bandwidth: unlimited}
intranode:
  links: 1                      # transfers at once at full speed, each way
  latency: 222.8ns              # the one-way time, less both overheads
  bandwidth: 7774MB/s           # on the wire, for the largest messages
  send_overhead: 218.9ns        # measured
  recv_overhead: 669.7ns        # measured
  send_bandwidth: 1265MB/s
  recv_bandwidth: 686.1MB/s
  pieces:                       # other costs from a size on
    - {from_size: 0, bandwidth: 5208MB/s}
    - {from_size: 512B, latency: 187.6ns, bandwidth: 7742MB/s, send_overhead: 334.5ns,
       recv_overhead: 779.7ns, send_bandwidth: 26770MB/s, recv_bandwidth: 13520MB/s}
    - {from_size: 8113B, latency: 0, bandwidth: 18080MB/s, send_overhead: 250.7ns,
       recv_overhead: 362.8ns, send_bandwidth: unlimited, recv_bandwidth: unlimited}
    - {from_size: 1.5MiB, latency: 0, send_overhead: 0, recv_overhead: 0,
       send_bandwidth: unlimited, recv_bandwidth: unlimited}
eager_limit: 8113B              # measured
async_progress: false           # measured: a large transfer waits for its ranks to call MPI
collectives:
  reduce_bandwidth: 11.1GB/s    # measured: MPI_SUM on doubles
calibration:
  hosts: ["vm"]
  processor: "Intel(R) Xeon(R) Processor"
  paths: [intranode]
  error: 0.018
  fingerprint: "962cc57c44f16695"
