# Sends do not block, receives are posted 1 ms early, and 500 us of work can be done before their
# data is needed.
version: 1
model: loggp
network: {latency: 1.5us, bandwidth: 100Gbit/s}
communication: {post_early: 1ms, overlap: 500us}
