# shellcheck shell=bash
# Bash completion for shardq. _shardq_options gives each command's options, with "=" after those
# that take a value. Where this offers nothing, bash offers file names.
declare -gA _shardq_options

_shardq() {
    local current=$2 previous=$3 typed='' word name offers=''
    # The command so far: words that spell the beginning of one. Values and arguments do not.
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        [[ $word == -- ]] && return
        for name in "${!_shardq_options[@]}"; do
            [[ "$name " == "$typed$word "* ]] && typed+="$word " && break
        done
    done

    if [[ -n $typed && -v "_shardq_options[${typed% }]" ]]; then
        offers=${_shardq_options[${typed% }]}
        [[ $current == -* && $offers != *" $previous="* ]] || return
    else
        for name in "${!_shardq_options[@]}"; do
            [[ $name == "$typed"* ]] && name=${name#"$typed"} && offers+=" ${name%% *}"
        done
    fi
    mapfile -t COMPREPLY < <(compgen -W "${offers//=/}" -- "$current")
}

complete -o default -F _shardq shardq
