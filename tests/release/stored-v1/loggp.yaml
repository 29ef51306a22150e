version: 1
name: stored
placement: {ranks_per_node: 2, order: cyclic}
cpu: {ratio: 2}
network:
  latency: 5us
  bandwidth: 1Gbit/s
  send_overhead: 1us
  recv_overhead: 2us
  pieces: [{from_size: 256B, latency: 7us}]
  topology: {kind: fat_tree, taper: 2, hop_latency: 100ns}
intranode: {latency: 400ns, bandwidth: 8GB/s}
eager_limit: 16KiB
collectives: {library: openmpi, algorithms: {allreduce: ring}}
regions:
  all: {ratio: 4, ranks: 0-1}
