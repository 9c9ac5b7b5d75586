// Usage: franz BROKER REGISTRY FROM TO
//
// Copies JSON orders as Avro, in transactions, until it is killed. It aborts every third on purpose.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"

	"github.com/hamba/avro/v2"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
)

const schemaText = `{"type": "record", "name": "Order",
	"fields": [{"name": "id", "type": "long"}, {"name": "user", "type": "string"}]}`

type order struct {
	ID   int64  `avro:"id"`
	User string `avro:"user"`
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Encodes with the schema as the registry gives it back.
func register(ctx context.Context, url, subject string) *sr.Serde {
	registry, err := sr.NewClient(sr.URLs(url))
	check(err)
	stored, err := registry.CreateSchema(ctx, subject, sr.Schema{Schema: schemaText})
	check(err)
	schema := avro.MustParse(stored.Schema.Schema)
	serde := sr.NewSerde()
	serde.Register(stored.ID, order{}, sr.EncodeFn(func(value any) ([]byte, error) {
		return avro.Marshal(schema, value)
	}))
	return serde
}

func copyOrders(ctx context.Context, session *kgo.GroupTransactSession, serde *sr.Serde) error {
	// Aborts what the last session left open, whose offsets would hold this one up until its time-out.
	if _, _, err := session.Client().ProducerID(ctx); err != nil {
		return err
	}
	for round := 1; ; round++ {
		fetches := session.PollFetches(ctx)
		fetches.EachError(func(_ string, _ int32, err error) { log.Print("poll: ", err) })
		if err := session.Begin(); err != nil {
			return err
		}
		sent := kgo.AbortingFirstErrPromise(session.Client())
		for _, record := range fetches.Records() {
			var value order
			check(json.Unmarshal(record.Value, &value))
			session.Produce(ctx, kgo.KeySliceRecord(record.Key, serde.MustEncode(value)), sent.Promise())
		}
		commit := sent.Err() == nil && round%3 != 0
		if _, err := session.End(ctx, kgo.TransactionEndTry(commit)); err != nil {
			return err
		}
	}
}

func main() {
	broker, registry, from, to := os.Args[1], os.Args[2], os.Args[3], os.Args[4]
	ctx := context.Background()
	serde := register(ctx, registry, to+"-value")
	// After an error from Begin or End, franz-go asks for a new session.
	for {
		session, err := kgo.NewGroupTransactSession(
			kgo.SeedBrokers(broker),
			kgo.ConsumeTopics(from),
			kgo.DefaultProduceTopic(to),
			kgo.ConsumerGroup("franz"),
			kgo.TransactionalID("franz"),
			kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		)
		check(err)
		log.Print("session: ", copyOrders(ctx, session, serde))
		session.Close()
	}
}
