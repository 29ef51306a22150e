# Four ranks to a node, grouped by who talks to whom.
version: 1
model: loggp
network: {latency: 1.5us, bandwidth: 100Gbit/s}
intranode: {latency: 300ns, bandwidth: 20GB/s}
placement: {ranks_per_node: 4, order: graph}
