// Command load makes writes to kube-apiserver. It reads a plan on stdin, which bench/harness/load.py describes.
// It prints one line when it starts, and the writes of each stream when it ends.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"
)

type plan struct {
	Server, CA, Token string
	Seconds           float64
	Streams           []*stream
}

type stream struct {
	Path, Body string
	Times      []float64
	Callers    int

	lock   sync.Mutex
	writes []write
}

type write struct {
	Sent     float64 `json:"sent"`
	Answered float64 `json:"answered"`
	Stored   bool    `json:"stored"`
}

type run struct {
	plan
	client *http.Client
	start  time.Time
}

func main() {
	var r run
	if err := json.NewDecoder(os.Stdin).Decode(&r.plan); err != nil {
		log.Fatal(err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(r.CA)) {
		log.Fatal("the plan has no CA certificate")
	}
	// Over HTTP/2, as client-go speaks, a write that waits does not cost the next one a handshake.
	r.client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}}
	if _, _, err := r.send(context.Background(), http.MethodGet, "/livez", ""); err != nil {
		log.Fatal(err)
	}

	r.start = time.Now()
	fmt.Println("started")
	ctx, cancel := context.WithDeadline(context.Background(), r.at(r.Seconds))
	defer cancel()
	var writers sync.WaitGroup
	for _, s := range r.Streams {
		for _, due := range s.Times {
			writers.Go(func() {
				time.Sleep(time.Until(r.at(due)))
				// Timed from when it was due, so that a late start counts as latency.
				r.write(ctx, s, due)
			})
		}
		for range s.Callers {
			writers.Go(func() {
				for more := true; more; more = ctx.Err() == nil {
					r.write(context.Background(), s, time.Since(r.start).Seconds())
				}
			})
		}
	}
	writers.Wait()

	writes := [][]write{}
	for _, s := range r.Streams {
		writes = append(writes, append([]write{}, s.writes...))
	}
	if err := json.NewEncoder(os.Stdout).Encode(writes); err != nil {
		log.Fatal(err)
	}
}

func (r *run) at(seconds float64) time.Time {
	return r.start.Add(time.Duration(seconds * float64(time.Second)))
}

// write ends the program if the write fails for any reason but its webhook, since the figures would then be wrong.
func (r *run) write(ctx context.Context, s *stream, sent float64) {
	status, reply, err := r.send(ctx, http.MethodPost, s.Path, s.Body)
	stored := status == http.StatusCreated
	if !stored && ctx.Err() == nil && !strings.Contains(reply, "failed calling webhook") {
		log.Fatalf("a write failed with status %d and error %v: %.1000s", status, err, reply)
	}
	s.lock.Lock()
	defer s.lock.Unlock()
	s.writes = append(s.writes, write{Sent: sent, Answered: time.Since(r.start).Seconds(), Stored: stored})
}

func (r *run) send(ctx context.Context, method, path, body string) (int, string, error) {
	request, err := http.NewRequestWithContext(ctx, method, r.Server+path, strings.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	request.Header.Set("Authorization", "Bearer "+r.Token)
	request.Header.Set("Content-Type", "application/json")
	response, err := r.client.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	return response.StatusCode, string(reply), err
}
