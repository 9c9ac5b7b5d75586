#!/bin/sh
# Defines the tables and pipelines. Running it again changes nothing.
set -eu
here=$(dirname "$0")

tarn create ml.features --partitions 2 \
    --columns 'request_id string, served_at timestamptz, user_id long, item_id long, features list<float>'
tarn create ml.labels --partitions 2 --columns 'request_id string, labelled_at timestamptz, outcome string'

# Each record fills only the columns that it names, and the latest label wins whenever it arrives.
tarn create ml.stitched --key request_id --merge partial --set tarn.sequence-group.labelled_at=label \
    --columns 'request_id string, served_at timestamptz, user_id long, item_id long, features list<float>,
               labelled_at timestamptz, label int'
tarn pipeline features --from ml.features --into ml.stitched --sql "@$here/features.sql"
tarn pipeline labels --from ml.labels --into ml.stitched --sql "@$here/labels.sql"
tarn pipeline samples --from ml.stitched --into ml.samples --sql "@$here/samples.sql"
