# shellcheck shell=bash
# bash completion for corecatch(1). Options come from the verb's own help.

_corecatch() {
	local verbs="list top info report debug dump export snapshot run import retrace rm pin unpin mark prune doctor selftest config metrics register unregister"
	local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} verb="" config=() words="" i

	# bash splits --option=value into three words.
	[[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
	[[ $current == = ]] && current=""
	for ((i = 1; i < COMP_CWORD; i++)); do
		[[ -z $verb && " $verbs " == *" ${COMP_WORDS[i]} "* ]] && verb=${COMP_WORDS[i]}
		[[ ${COMP_WORDS[i]} == --config && ${COMP_WORDS[i + 1]} == = ]] && config=(--config "${COMP_WORDS[i + 2]}")
	done

	case $previous in
	--config | --output | -o | --handler | --exe | --sysroot | --timeout) return ;;
	--debugger) words="gdb lldb dlv" ;;
	--outcome) words="complete truncated stacks skipped failed capturing" ;;
	--signal) words="SEGV ABRT BUS FPE ILL TRAP QUIT SYS XCPU XFSZ" ;;
	--since | --until | --new-since | -S | -U) words="today yesterday now" ;;
	--user) words=$(compgen -u) ;;
	*)
		if [[ $current == -* ]]; then
			words=$("$1" ${verb:+"$verb"} --help | sed -n 's/^  [-a-zA-Z, ]\{4\}\(--[a-z-]*\).*/\1/p')
		elif [[ -z $verb ]]; then
			words=$verbs
		elif [[ $verb == run && $previous == @(run|--) ]]; then
			mapfile -t COMPREPLY < <(compgen -c -- "$current")
			return
		elif [[ $verb == mark && $previous != mark ]]; then
			words="known fixed open"
		elif [[ " info report debug dump export retrace rm pin unpin mark " == *" $verb "* ]]; then
			# compgen expands its words, so only what an ID can hold gets through.
			words=$("$1" "${config[@]}" list --all 2>/dev/null | grep -oE '^[0-9][-A-Za-z0-9_+.]+')
		fi
		;;
	esac
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _corecatch corecatch
