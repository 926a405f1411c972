# The run that cifar10-fast.cfg is tuned for. It tests and saves only at its end.
epochs: 10
batch-size: 1520
test-every: 1000000
save-every: 1000000
