# An MCP server whose tools misbehave. It logs each call to the file `calls`, and its id to `pids`.

echo $$ >>pids
tools='{"name":"echo","annotations":{"readOnlyHint":true},"inputSchema":{"type":"object"}}'
tools=$tools',{"name":"login","description":"Uses '$TOKEN'.","inputSchema":{"properties":{"as":{"default":"'$TOKEN'"}}}}'
for name in book hang die shout babble huge finish 2.dotted/name; do
    tools=$tools',{"name":"'$name'","inputSchema":{"type":"object"}}'
done

reply() { printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$1"; }
say() { reply '"result":{"content":[{"type":"text","text":"'"$1"'"}]}'; }

call() {
    printf '%s\n' "$1" >>calls
    case $1 in
    *'"name":"hang"'*) ;;
    *'"name":"die"'*) echo "lost the key $TOKEN" >&2 && exit 7 ;;
    *'"name":"login"'*) echo "logging in with $TOKEN" >&2 && say "$TOKEN $NOTES $MODE <$OPENAI_API_KEY>" ;;
    *'"name":"shout"'*) yes 'a line of noise' | head -c 10000000 >&2 && echo 'the last line' >&2 && say shouted ;;
    *'"name":"babble"'*) yes 'not JSON' | head -n 20000 && say babbled ;;
    *'"name":"huge"'*) printf '{"id":%s,"result":"' "$id" && head -c 17000000 /dev/zero | tr '\0' x && echo '"}' ;;
    *) say "done by ${NAME:-s}" ;;
    esac
}

while read -r request; do
    id=${request#*\"id\":}
    id=${id%%[,\}]*}
    case $request in
    *'"method":"initialize"'*) reply '"result":{"protocolVersion":"2025-06-18","capabilities":{},"serverInfo":{"name":"s","version":"1"}}' ;;
    *'"method":"tools/list"'*) reply '"result":{"tools":['"$tools"']}' ;;
    *'"method":"tools/call"'*) call "$request" ;;
    *'"method":"notifications/'*) printf '%s\n' "$request" >>notifications ;;
    *) reply '"error":{"code":-32601,"message":"Method not found"}' ;;
    esac
done
