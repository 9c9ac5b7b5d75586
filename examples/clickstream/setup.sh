#!/bin/sh
# Defines the layers. Running it again changes nothing.
set -eu
database=${1:?usage: setup.sh postgres://USER@HOST/DATABASE [OPTION of tarn cdc]...}
shift
here=$(dirname "$0")

tarn cdc shop "$database" --tables products "$@"
tarn wait --job shop --until now --timeout 2m

tarn create web.clicks --partitions 2 --partition-by 'day(event_time)' --event-time event_time \
    --columns 'event_time timestamptz, event string, user_id long, country string,
               device struct<type: string>, product string, amount decimal(12,2)'
tarn pipeline detail --from web.clicks --into web.detail --sql "@$here/detail.sql" \
    --set 'tarn.partition-by=day(event_time)'
tarn view web.summary --materialized --sql "@$here/summary.sql"
tarn check unknown-products --on web.detail --sql "@$here/unknown_products.sql"
tarn view web.purchases --sql "@$here/purchases.sql"
