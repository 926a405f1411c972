# torchvision's second ImageNet recipe (IMAGENET1K_V2), for resnet50.cfg on any number of GPUs.
# It has not been run on ImageNet. docs/recipes.md says where it departs from torchvision's.
input: 3x224x224
resize: 232
train-size: 176
augment: trivial
erase: 0.1
mixup: 0.2
cutmix: 1

mode: sync
global-batch-size: 1024
epochs: 600
optimizer: sgd
lr: 0.5
ema: 0.999966
set:
  - warmup=0.00833  # 5 epochs
  - wc=0.00002
  - fc.wcB=0.00002
  - initW=he_fan_out
  - fc.initW=0.0128  # the deviation of PyTorch's Linear
