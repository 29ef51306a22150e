version: 1
name: stored
machine: loggp.yaml
scenarios:
  slower network: {network.bandwidth: 100Mbit/s}
  faster CPUs: {cpu: {ratio: 8}}
