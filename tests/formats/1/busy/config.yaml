cluster: busy
state_dir: /srv/gridtide/state
scheduler:
  kind: slurm
cloud:
  region: us-east-1
scale_down:
  idle_after: 10m
budget:
  per_month: 500
pools:
  - name: general
    queues: [batch]
    max_nodes: 3
    image: ami-0123456789abcdef0
    subnets: [subnet-86cdf100449b849a7]
    user_data: ../slurm-user-data.sh
    vars: {ready_timeout: "300"}
    instance_types:
      - {name: m7i.xlarge, price: 0.2}
      - {name: r7i.2xlarge, price: 0.53}
  - name: broken
    queues: [batch]
    priority: -10
    min_nodes: 1
    max_nodes: 1
    boot_timeout: 1s
    image: ami-0123456789abcdef0
    subnets: [subnet-86cdf100449b849a7]
    instance_types:
      - {name: c7i.large, price: 0.09}
