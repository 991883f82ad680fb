# gridtide's configuration. Keys that are commented out show their default, or an example where
# they have none. docs/configuration.md lists them all.

cluster: lab                      # instances carry the tags gridtide:cluster and gridtide:pool
state_dir: /var/lib/gridtide      # the state, the lock, the journal, and pins, pauses and drains
interval: 10s                     # how often gridtide reads the cluster, decides and acts (a tick)
# early_ticks: true               # also tick as soon as a job is submitted or a node joins
# tick_budget: 2m                 # the time for a tick's actions; others wait for the next tick
haste: 3                          # from 1, for the lowest bill, to 5, for the shortest waits
listen: 127.0.0.1:9717            # the status page, /metrics and /healthz; by default nothing is served
show_user_names: false            # on the status page, which has no authentication
# metrics_file: /var/lib/prometheus/node-exporter/gridtide.prom
# heartbeat_file: /home/.gridtide-heartbeat   # tells the nodes' dead-man timer that gridtide runs
# event_webhook: https://hooks.slack.com/services/T000/B000/XXXX
# event_command: [mail, -s, gridtide needs you, root]

scheduler:
  kind: slurm                     # or gridengine, torque
  # timeout: 1m                   # for each command
  # host_names: short             # or full
  # hosts_file: /etc/hosts        # for a head node that cannot resolve EC2's names, and for placeholder hosts
  # before_register: /usr/local/sbin/add-to-dns
  # after_remove: /usr/local/sbin/remove-from-dns
  # site_commands_at_once: 1      # for so many nodes side by side

cloud:
  region: us-east-1

scale_up:
  min_pending_slots: 1            # grow when this many slots wait for a node ...
  min_wait: 0s                    # ... and the oldest job has waited this long, not counting holds
  # max_launches_per_tick: 50

scale_down:
  consolidate: true               # close half-empty nodes to new jobs so that they empty; reopened when needed
  # idle_after: 5m                # by default gridtide chooses, by haste; when set, no spare node is launched
  # client_hold: 12h              # the longest that a DRMAA client keeps a node that runs no job
  # veto_command: /usr/local/sbin/may-remove

# budget:                         # at a limit gridtide stops launching nodes; it never kills a job
#   max_cores: 512
#   per_hour: 25
#   per_month: 5000

prices:                           # gridtide fetches AWS's on-demand prices once a day
  currency: USD                   # of the budget and of typed prices
  # discounts: { c7i: 28% }       # as under a Savings Plan
  # file: prices.json             # from `gridtide prices`, for a head node that cannot reach AWS's price list

# black_hole:                     # a broken host that fails job after job is quarantined
#   exit_rate: 20/5m              # by default each host is compared with the others
#   keep_for: 30m

pools:
  - name: general
    queues: [batch]               # partitions, on Slurm
    # hostgroup: "@allhosts"      # Grid Engine only; by default the pool gets a group of its own
    min_nodes: 0
    max_nodes: 10
    # submit_hosts: false         # true for pipelines whose driver runs as a job
    # keep_for_dependents: false  # true where jobs leave files on a node for later jobs
    # boot_timeout: 15m
    # standby: auto               # or a number: stop idle nodes, and start them in place of launching
    # market: on_demand           # or prefer_spot, spot
    # on_demand_over: 12h         # with prefer_spot: longer jobs that cannot be requeued avoid spot
    # billing: per_second         # or hourly

    image: ami-0123456789abcdef0  # or launch_template: { name: compute, version: 3 }
    subnets: [subnet-0123456789abcdef0]
    security_groups: [sg-0123456789abcdef0]
    # instance_profile: compute-node
    # key_name: admin
    # tags: { team: genomics }
    user_data: deploy/user-data/slurm.sh   # relative to this file
    # vars: { ready_check: /usr/local/sbin/node-ready }

    # hyperthreading: true        # false gives one thread for each core
    # scratch: /scratch           # mount the instance store there
    # efa: false

    instance_types:               # `gridtide types` lists what they come to
      - c7i.*
      - m7i.xlarge
      - name: r7i.4xlarge
        price: 1.0584             # per hour; by default AWS's
        slots: 8                  # by default, its vCPUs
        # resources: { virtual_free: 102G }   # on Grid Engine, overrides what is derived from its memory and GPUs
    # select: { vcpus: 2-64, generation: 6+ }   # narrows the patterns, or without any, all types
