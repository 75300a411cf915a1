image:
  # Where you have pushed the image of packaging/kubernetes/Containerfile.
  repository: localhost/corecatch
  # By default, the chart's version.
  tag: ""
  pullSecrets: []

# Lines of corecatch.conf(5) for every node. They come after those that the values below give.
config: |
  #DebuginfodURLs=https://debuginfod.example.org

store:
  # The folder on each node.
  path: /var/lib/corecatch
  # The kubelet starts to evict pods at 10% free, and at 15% where images share the disk.
  keepFree: 20%

handler:
  # Where the handler goes on each node. Keep it short, since core_pattern holds 127 characters.
  # Where /opt is read-only, use /var/lib/corecatch-bin. On GKE, use /home/kubernetes/bin/corecatch.
  folder: /opt/corecatch
  # "socket" needs Linux 6.17. A node that may not run the handler changes to it by itself.
  intake: pipe

upload:
  # An address for rclone, such as cores:my-bucket.
  to: ""
  # A Secret whose key rclone.conf defines that remote.
  secret: corecatch-rclone

sentry:
  # A Secret whose key dsn has the DSN.
  secret: ""

metrics:
  # The folder that node_exporter's textfile collector reads. By default, the metrics lie in the store.
  textfileDirectory: ""

alerts:
  # Makes a PrometheusRule, which needs the Prometheus Operator.
  enabled: false
  # Those by which your Prometheus selects its rules.
  labels: {}

# Use these to leave out nodes that admit no privileged pod, such as Fargate's.
nodeSelector: {kubernetes.io/os: linux}
affinity: {}
# Programs crash on tainted nodes too.
tolerations:
  - operator: Exists

# A node under pressure is where programs crash, so this pod is the last to be evicted.
priorityClassName: system-node-critical

resources:
  requests: {cpu: 10m, memory: 32Mi}
  # Each tracer may take a fifth of it, on large debug information.
  limits: {memory: 4Gi}
