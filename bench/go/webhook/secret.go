package main

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
)

// certificateFromSecret serves the pair in the Secret NAMESPACE/NAME, and watches it through the API
// as Knative and Tekton do. It sees a renewal at once, where mounted files can lag by a minute.
func certificateFromSecret(secret string) func(*tls.Config) {
	config, err := rest.InClusterConfig()
	if err != nil {
		log.Fatal(err)
	}
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		log.Fatal(err)
	}
	namespace, name, _ := strings.Cut(secret, "/")
	url := fmt.Sprintf("%s/api/v1/namespaces/%s/secrets?watch=true&resourceVersion=0&fieldSelector=metadata.name%%3D%s", config.Host, namespace, name)

	var current atomic.Pointer[tls.Certificate]
	go func() {
		for ; ; time.Sleep(time.Second) {
			log.Println("watching the Secret:", watch(client, url, &current))
		}
	}()
	return func(server *tls.Config) {
		server.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return current.Load(), nil }
	}
}

// watch stores each version of the Secret's pair, until the server ends the watch.
func watch(client *http.Client, url string, current *atomic.Pointer[tls.Certificate]) error {
	response, err := client.Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	for events := json.NewDecoder(response.Body); ; {
		var event struct{ Object corev1.Secret }
		if err := events.Decode(&event); err != nil {
			return err
		}
		pair, err := tls.X509KeyPair(event.Object.Data[corev1.TLSCertKey], event.Object.Data[corev1.TLSPrivateKeyKey])
		if err != nil {
			return err
		}
		current.Store(&pair)
	}
}
