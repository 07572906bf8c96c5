package serve

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/internal/prediction"
)

// records is a body of JSON records.
type records struct {
	requests []fit.Request
	// lone says that the body was one object, so the reply is one too.
	lone bool
}

func (h *handler) predict(r *http.Request, body []byte) (reply, error) {
	asked, err := h.readRecords(body)
	if err != nil {
		return reply{}, err
	}
	waits := slices.ContainsFunc(asked.requests, func(request fit.Request) bool { return request.ID != "" })
	if waits && h.learner.Schema() == nil && h.learner.Task().Schema == nil {
		if err := h.gate.admit(r, true); err != nil {
			return reply{}, fmt.Errorf("the first record with an id settles the model's columns, which is learning: %w", err)
		}
	}
	answers, err := h.learner.Ask(r.Context(), asked.requests...)
	if err != nil {
		return reply{}, err
	}
	for i := range answers {
		if answers[i].Parts == nil { // A row that is skipped gets null, as from "trainer predict".
			answers[i].Parts = []data.Part{{Label: "NA", Number: true}}
		}
	}
	return asked.reply(r, answers), nil
}

func (h *handler) learn(r *http.Request, body []byte) (reply, error) {
	taught, err := h.readRecords(body)
	if err != nil {
		return reply{}, err
	}
	answers, err := h.learner.Teach(r.Context(), taught.requests...)
	if err != nil && len(answers) > 0 && statusOf(err) < http.StatusInternalServerError {
		return reply{}, refuse(http.StatusUnprocessableEntity, "the first %d records were learned, and then: %w", len(answers), err)
	} else if err != nil {
		return reply{}, err
	}
	return taught.reply(r, answers), nil
}

// readRecords takes an object, an array of objects, or JSON Lines.
func (h *handler) readRecords(body []byte) (records, error) {
	text, err := jsonText(body)
	if err != nil {
		return records{}, err
	}
	decoder, isArray, idKey := json.NewDecoder(bytes.NewReader(text)), text[0] == '[', h.learner.IDKey()
	if decoder.UseNumber(); isArray {
		_, _ = decoder.Token() // The token is the opening bracket.
	}
	var requests []fit.Request
	for decoder.More() {
		if err := h.checkRows(len(requests) + 1); err != nil {
			return records{}, err
		}
		var value any
		if err := decoder.Decode(&value); err != nil {
			return records{}, explainJSON(err)
		}
		request, err := newRequest(value, idKey)
		if err != nil {
			return records{}, badRequest("record %d %w", len(requests)+1, err)
		}
		requests = append(requests, request)
	}
	if isArray {
		if _, err := decoder.Token(); err != nil {
			return records{}, explainJSON(err)
		}
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return records{}, badRequest("the body is not valid JSON: it goes on after its last record, at byte %d", decoder.InputOffset())
	}
	if len(requests) > 0 && h.learner.Schema() == nil {
		requests[0].Keys = firstKeys(bytes.TrimPrefix(text, []byte("[")))
	}
	return records{requests, !isArray && len(requests) == 1}, nil
}

// newRequest takes the id out of a record. Like any column, its key may be in another letter case.
func newRequest(value any, idKey string) (request fit.Request, err error) {
	var ok bool
	if request.Record, ok = value.(map[string]any); !ok {
		return request, errors.New("is not an object with a key for each column")
	}
	_, exact := request.Record[idKey]
	for key, value := range request.Record {
		if idKey == "" || key != idKey && (exact || !strings.EqualFold(key, idKey)) {
			continue
		}
		switch delete(request.Record, key); value.(type) {
		case nil:
		case string, json.Number:
			request.ID = strings.TrimSpace(fmt.Sprint(value))
		default:
			return request, errors.New("has an id that is neither a string nor a number")
		}
	}
	return request, nil
}

func (rs records) reply(r *http.Request, answers []data.Answer) reply {
	query := r.URL.Query()
	probabilities, err := strconv.ParseBool(query.Get("probabilities"))
	probabilities = probabilities || err != nil && query.Has("probabilities")
	objects := make([][]byte, len(answers))
	for i, answer := range answers {
		objects[i] = prediction.AppendJSON(nil, rs.requests[i].ID, answer, probabilities)
	}
	body := bytes.Join(objects, []byte(",\n"))
	if !rs.lone {
		body = slices.Concat([]byte("["), body, []byte("]"))
	}
	return reply{status: http.StatusOK, contentType: "application/json", body: append(body, '\n')}
}
