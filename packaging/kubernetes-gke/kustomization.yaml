# For GKE: kubectl apply -k packaging/kubernetes-gke
# Its nodes have /opt read-only, and run no program from /var. This is the folder that they keep for such programs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../kubernetes]
patches:
  - target: {kind: DaemonSet, name: corecatch}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/env/0/value, value: /home/kubernetes/bin/corecatch}
      - {op: replace, path: /spec/template/spec/containers/0/volumeMounts/0/mountPath, value: /home/kubernetes/bin/corecatch}
      - {op: replace, path: /spec/template/spec/volumes/0/hostPath/path, value: /home/kubernetes/bin/corecatch}
