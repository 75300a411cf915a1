apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: corecatch
resources: [namespace.yaml, quota.yaml, daemonset.yaml]
# Its name carries a hash, so a changed config rolls the pods.
configMapGenerator:
  - name: corecatch
    files: [corecatch.conf]
images:
  - name: localhost/corecatch
    newName: localhost/corecatch # where you pushed it
