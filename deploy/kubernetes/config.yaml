# The CronJob's configuration. Copy it into your overlay, and make it your site's.
cluster: batch
state_dir: /var/lib/gridtide      # on the head node
interval: 1m                      # as the CronJob's schedule

scheduler:
  kind: gridengine
  ssh:
    host: head.example.org
    user: gridtide
    identity_file: /etc/gridtide-ssh/key
    known_hosts: /etc/gridtide-ssh/known_hosts
    env:                          # ssh reads no login profile
      SGE_ROOT: /var/lib/gridengine

cloud:
  region: us-east-1

scale_down:
  idle_after: 5m

pools:
  - name: general
    queues: [all.q]
    max_nodes: 10
    image: ami-0123456789abcdef0
    subnets: [subnet-0123456789abcdef0]
    user_data: /usr/share/gridtide/user-data/gridengine.sh   # in the image
    instance_types:
      - name: m7i.xlarge
        price: 0.2016
