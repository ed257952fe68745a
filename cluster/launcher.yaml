# A cluster on AWS for Ray's launcher: a small head, and spot workers that come and go with the work.
# Set `image` to your build of cluster/Dockerfile, where the nodes can pull it. Then:
#
#     ray up cluster/launcher.yaml          # gives every node your ~/.ray/auth_token
#     ray dashboard cluster/launcher.yaml   # a tunnel to port 8265; leave it running
#     cyscan submit JOB.yaml --out s3://my-bucket/my-study --address http://127.0.0.1:8265
#     ray down cluster/launcher.yaml
cluster_name: cyscan
auth_mode: token
max_workers: 36
idle_timeout_minutes: 2

provider: {type: aws, region: us-west-2, cache_stopped_nodes: false}
auth: {ssh_user: ubuntu}
docker: {image: "cyscan:latest", container_name: cyscan}
file_mounts: {"~/cyscan.env": "./cyscan.env"}
cluster_synced_files: []

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0} # no row can take the driver down
    node_config:
      InstanceType: m6i.xlarge
      BlockDeviceMappings: &disk [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 150}}]
  cpu:
    min_workers: 0
    max_workers: 32
    resources: {}
    node_config:
      InstanceType: c6a.8xlarge
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: *disk
  gpu: # started for a job that has the key `gpus`
    min_workers: 0
    max_workers: 4
    resources: {}
    node_config:
      InstanceType: g5.2xlarge
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: *disk

# The image has everything. Without these lines the launcher installs a Ray of its own.
setup_commands: []
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - >-
    set -a; . ~/cyscan.env; ulimit -n 65536;
    ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - set -a; . ~/cyscan.env; ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
