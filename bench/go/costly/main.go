// Command costly is a webhook that allows every object, after doing what the object's annotations ask for:
//
//	cpu: 5ms      burn that much CPU
//	wait: 500ms   sleep that long
//	write: PATH   create an object with the same labels there, so that the write comes back through this webhook
//
// Like Kyverno, it takes every call at once, and finishes those whose caller has left. On /mutate it sets a label.
package main

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

const labelPatch = `[{"op":"add","path":"/metadata/labels/hooktrim.test~1mutated","value":"true"}]`

type object = map[string]any

type metadata struct {
	Labels, Annotations map[string]string
}

type webhook struct {
	server, token string
	client        *http.Client
}

func main() {
	address := flag.String("address", "127.0.0.1:9443", "address to listen on")
	certs := flag.String("certs", ".", "directory with tls.crt, tls.key and the API server's ca.crt")
	server := flag.String("server", "", "URL of the API server, whose token is in $TOKEN")
	flag.Parse()

	ca, err := os.ReadFile(filepath.Join(*certs, "ca.crt"))
	if err != nil {
		log.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}
	handler := &webhook{*server, os.Getenv("TOKEN"), &http.Client{Transport: transport}}
	log.Fatal(http.ListenAndServeTLS(*address, filepath.Join(*certs, "tls.crt"), filepath.Join(*certs, "tls.key"), handler))
}

func (h *webhook) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review struct {
		Request struct {
			UID    string
			Object struct{ Metadata metadata }
		}
	}
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if err := h.work(review.Request.Object.Metadata); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	response := object{"uid": review.Request.UID, "allowed": true}
	if r.URL.Path == "/mutate" {
		response["patchType"], response["patch"] = "JSONPatch", []byte(labelPatch)
	}
	w.Header().Set("Content-Type", "application/json")
	// It fails only if the caller has left.
	_ = json.NewEncoder(w).Encode(object{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
}

func (h *webhook) work(meta metadata) error {
	for name, spend := range map[string]func(time.Duration){"cpu": burn, "wait": time.Sleep} {
		if text, ok := meta.Annotations[name]; ok {
			duration, err := time.ParseDuration(text)
			if err != nil {
				return err
			}
			spend(duration)
		}
	}
	if path, ok := meta.Annotations["write"]; ok {
		return h.create(path, meta)
	}
	return nil
}

// burn counts CPU time and not work, so that the webhook has the same capacity on any machine.
// It yields between slices, so that concurrent calls slow down together.
func burn(left time.Duration) {
	const slice = 500 * time.Microsecond
	for left > 0 {
		runtime.LockOSThread()
		start, spent := threadTime(), time.Duration(0)
		for spent < min(slice, left) {
			spent = threadTime() - start
		}
		runtime.UnlockOSThread()
		left -= spent
		runtime.Gosched()
	}
}

func threadTime() time.Duration {
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now); err != nil {
		log.Fatal(err)
	}
	return time.Duration(now.Nano())
}

// create writes under an account of its own. The review of that write costs as much CPU as the first one.
func (h *webhook) create(path string, meta metadata) error {
	delete(meta.Annotations, "write")
	body, err := json.Marshal(object{"metadata": object{"generateName": "report-", "labels": meta.Labels, "annotations": meta.Annotations}})
	if err != nil {
		return err
	}
	request, err := http.NewRequest(http.MethodPost, h.server+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+h.token)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Impersonate-User", "system:serviceaccount:default:webhook")
	request.Header.Set("Impersonate-Group", "system:masters")
	response, err := h.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusCreated {
		return fmt.Errorf("the webhook's own write got status %d: %s", response.StatusCode, reply)
	}
	return err
}
