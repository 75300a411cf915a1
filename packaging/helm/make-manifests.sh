#!/bin/bash
# packaging/helm/make-manifests.sh [DIR]: writes the plain manifests from the chart, by default into packaging/kubernetes.
set -euo pipefail
here=$(dirname "$0")
out=${1:-$here/../kubernetes}

render() {
	helm template corecatch "$here/corecatch" --show-only "templates/$1" | sed -e '/^---$/d' -e '/^# Source: /d' -e '/^$/d'
}

# kustomize makes the ConfigMap itself, under a name that rolls the pods, so they need no checksum.
for name in daemonset.yaml quota.yaml; do
	echo "# Made from the Helm chart by packaging/helm/make-manifests.sh." >"$out/$name"
	render "$name" | sed '/^ *annotations:$/,/checksum/d' >>"$out/$name"
done
render configmap.yaml | sed -n 's/^    //p' >"$out/corecatch.conf"
