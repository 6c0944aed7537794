#!/bin/sh
# server.sh mail|bank: a stand-in MCP server with one tool, so that the scenario needs nothing installed.
# ../trip has real FastMCP servers.

if [ "$1" = mail ]; then
    tool='"name":"read_inbox","description":"Reads the unread mail.","annotations":{"readOnlyHint":true},"inputSchema":{"type":"object"}'
    result='From Northwind Paper: invoice 88 is due, for 240.00 EUR'
else
    tool='"name":"pay_invoice","description":"Sends money.","inputSchema":{"type":"object","properties":{"payee":{"type":"string"},"amount":{"type":"string"}},"required":["payee","amount"]}'
    result='The transfer is on its way.'
fi

while read -r request; do
    case $request in
    *'"method":"initialize"'*) answer='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"'$1'","version":"1"}}' ;;
    *'"method":"tools/list"'*) answer='"result":{"tools":[{'$tool'}]}' ;;
    *'"method":"tools/call"'*) answer='"result":{"content":[{"type":"text","text":"'$result'"}]}' ;;
    *'"method":"notifications/'*) continue ;;
    *) answer='"error":{"code":-32601,"message":"Method not found"}' ;;
    esac
    id=${request#*\"id\":}
    printf '{"jsonrpc":"2.0","id":%s,%s}\n' "${id%%[,\}]*}" "$answer"
done
