version: 1
model: dimemas
network: {latency: 8us, bandwidth: 256MiB/s, links: 1, buses: 2, duplex: half}
collectives: {model: lin}
