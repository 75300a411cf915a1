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
#
# With --chat before the file, it posts a short message for Slack or Mattermost instead. That needs jq.

# Slack shows the block, in which nothing is markup. Mattermost shows the text, as code. Both would still act on a few
# characters in the text, so those are replaced by others that look alike.
# shellcheck disable=SC2016
chat_message='
def line: tostring | gsub("[[:cntrl:]]"; " ") | .[:300];
def field($name; $value): $value | values | "\($name): \(line)";
def harmless: gsub("`"; "\u02cb") | gsub("<"; "\u2039") | gsub(">"; "\u203a") | gsub("@"; "\uff20")
	| gsub("://"; "\ua789//") | gsub("&"; "\uff06");
[
	({new: "A new bug", regressed: "A fixed bug is back"}[.novelty // ""]
		// {oom: "An OOM kill", snapshot: "A snapshot"}[.kind // ""] // "A crash")
		+ ": \(.service // .comm | line) on \(.hostname | line)",
	field("Cause"; .cause), field("Message"; .message), field("Where"; .location),
	"See: corecatch info \(.id | line)"
] | join("\n") | harmless | {
	text: ("```\n" + . + "\n```"),
	blocks: [{type: "section", text: {type: "plain_text", text: ., emoji: false}}],
	parse: "none", unfurl_links: false, unfurl_media: false
}'

if [ "${1-}" = --chat ]; then
	shift
	body=$(jq -c "$chat_message") || exit
else
	body=$(LC_ALL=C sed -E 's/,"(cmdline|last_output)":"[^"\\]*(\\.[^"\\]*)*"//g') || exit
fi
printf '%s\n' "$body" | curl --config "${1:?usage: webhook.sh [--chat] CURL-CONFIG < RECORD}" --fail --silent --show-error \
	--max-time 30 --header 'Content-Type: application/json' --data-binary @- --output /dev/null
