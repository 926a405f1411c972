# The recipe of resnet50-imagenet.yaml, for resnet18.cfg on Imagenette's 9,469 photographs.
# It tests and saves only at its end.
input: 3x224x224
resize: 232
train-size: 176
augment: trivial
erase: 0.1
mixup: 0.2
cutmix: 1

batch-size: 128
epochs: 100
lr: 0.2
ema: 0.98
test-every: 1000000
save-every: 1000000
set:
  - fc.outputs=10
  - initW=he_fan_out
  - fc.initW=0.0255  # the deviation of PyTorch's Linear
