#!/bin/sh
# A hook that posts a crash's record, as JSON, to a URL. The command line and the last output may hold secrets, and
# are left out. A failure makes corecatchd try again later.
#
#   [Hook webhook]
#   Command=/usr/share/corecatch/webhook.sh /etc/corecatch-webhook.curl
#
# That file is curl's config, of mode 0600, so that its secrets are in no argument list:
#
#   url = "https://alerts.example.org/crashes"
#   header = "Authorization: Bearer TOKEN"
record=$(LC_ALL=C sed -E 's/,"(cmdline|last_output)":"[^"\\]*(\\.[^"\\]*)*"//g') || exit
printf '%s\n' "$record" | curl --config "${1:?usage: webhook.sh CURL-CONFIG < RECORD}" --fail --silent --show-error --max-time 30 \
	--header 'Content-Type: application/json' --data-binary @- --output /dev/null
