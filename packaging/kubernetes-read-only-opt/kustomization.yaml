# For nodes whose /opt is read-only: kubectl apply -k packaging/kubernetes-read-only-opt
# Any short path will do in the three places below. If programs may not run there, the pod uses the socket.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../kubernetes]
patches:
  - target: {kind: DaemonSet, name: corecatch}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/env/0/value, value: /var/lib/corecatch-bin}
      - {op: replace, path: /spec/template/spec/containers/0/volumeMounts/0/mountPath, value: /var/lib/corecatch-bin}
      - {op: replace, path: /spec/template/spec/volumes/0/hostPath/path, value: /var/lib/corecatch-bin}
