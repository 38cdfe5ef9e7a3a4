// Command checkpatches applies patches with the library that kube-apiserver uses.
//
// It reads JSON lines of {"object", "patch", "expected"} from stdin. It exits with 1 if a patch
// fails or gives another object, and with 2 if the input is malformed or empty.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
)

type testCase struct {
	Object, Patch, Expected json.RawMessage
}

func main() {
	input := json.NewDecoder(os.Stdin)
	total, failed := 0, 0
	for {
		var c testCase
		if err := input.Decode(&c); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			fmt.Fprintf(os.Stderr, "case %d: %v\n", total+1, err)
			os.Exit(2)
		}
		total++
		if err := c.check(); err != nil {
			failed++
			fmt.Printf("case %d: %v\n  object:   %.500s\n  patch:    %.500s\n  expected: %.500s\n", total, err, c.Object, c.Patch, c.Expected)
		}
	}
	if total == 0 {
		fmt.Fprintln(os.Stderr, "no cases on stdin")
		os.Exit(2)
	}
	fmt.Printf("%d of %d patches give the expected object\n", total-failed, total)
	if failed > 0 {
		os.Exit(1)
	}
}

func (c testCase) check() error {
	patch, err := jsonpatch.DecodePatch(c.Patch)
	if err != nil {
		return err
	}
	patched, err := patch.Apply(c.Object)
	if err != nil {
		return err
	}
	got, err := decode(patched)
	if err != nil {
		return err
	}
	want, err := decode(c.Expected)
	if err != nil {
		return err
	}
	if !reflect.DeepEqual(got, want) {
		return fmt.Errorf("got %.500s", patched)
	}
	return nil
}

// decode keeps numbers as text, so that a change below float64's precision is still a difference.
func decode(text []byte) (value any, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	err = decoder.Decode(&value)
	return value, err
}
