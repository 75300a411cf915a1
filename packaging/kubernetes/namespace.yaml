apiVersion: v1
kind: Namespace
metadata:
  name: corecatch
  labels:
    # The DaemonSet is privileged, and mounts folders of the node.
    pod-security.kubernetes.io/enforce: privileged
