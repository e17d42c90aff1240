package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// tokenPrefix starts a path that carries the token, for a client that can be given nothing but a base URL.
const tokenPrefix = "/token/"

// ServeHTTP refuses strangers, and routes the rest.
func (s *Server) ServeHTTP(writer http.ResponseWriter, request *http.Request) {
	header := writer.Header()
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	origin := request.Header.Get("Origin")
	if err := s.checkSite(request.Host, origin); err != nil {
		writeError(writer, err)
		return
	}
	if origin != "" {
		header.Set("Access-Control-Allow-Origin", origin)
		if request.Method == http.MethodOptions { // a browser's preflight has no token
			header.Set("Access-Control-Allow-Headers", "Authorization, Content-Type, Cache-Control, Pragma")
			header.Set("Access-Control-Allow-Methods", "GET, POST, PATCH, DELETE")
			writer.WriteHeader(http.StatusNoContent)
			return
		}
	}

	request = request.Clone(request.Context())
	tokens := takeTokens(request)
	switch path := request.URL.Path; {
	case !strings.HasPrefix(path, "/api") && !strings.HasPrefix(path, "/kernelspecs"):
		// VS Code probes /tree and /hub/api, and takes a 404 to mean that there is no password and no hub.
		writeError(writer, refuse(http.StatusNotFound, "this is a dopplernb kernel server and has no pages: give its address to a Jupyter client"))
	case !slices.ContainsFunc(tokens, s.isToken):
		writeError(writer, refuse(http.StatusForbidden, "the token is missing or wrong"))
	default:
		s.routes.ServeHTTP(writer, request)
	}
}

// checkSite keeps web pages out: another site's own requests by Origin, and one that points its name at this machine by Host.
func (s *Server) checkSite(host, origin string) error {
	name := (&url.URL{Host: host}).Hostname()
	if _, err := netip.ParseAddr(name); err != nil && !strings.EqualFold(name, "localhost") && !containsFold(s.options.AllowHosts, name) {
		return refuse(http.StatusForbidden, "the host name %q is not allowed: start the server with --allow-host", name)
	}
	if origin != "" && !containsFold([]string{"http://" + host, "https://" + host}, origin) && !containsFold(s.options.AllowOrigins, origin) {
		return refuse(http.StatusForbidden, "the origin %q is not allowed: start the server with --allow-origin", origin)
	}
	return nil
}

func containsFold(list []string, wanted string) bool {
	return slices.ContainsFunc(list, func(entry string) bool { return strings.EqualFold(strings.TrimSuffix(entry, "/"), wanted) })
}

// takeTokens returns every token that a request offers, and removes the one in its path.
func takeTokens(request *http.Request) []string {
	tokens := []string{request.URL.Query().Get("token")}
	if scheme, token, _ := strings.Cut(request.Header.Get("Authorization"), " "); containsFold([]string{"token", "bearer"}, scheme) {
		tokens = append(tokens, strings.TrimSpace(token))
	}
	if rest, found := strings.CutPrefix(request.URL.Path, tokenPrefix); found {
		token, path, _ := strings.Cut(rest, "/")
		tokens = append(tokens, token)
		request.URL.Path, request.URL.RawPath = "/"+path, ""
	}
	return tokens
}

// isToken compares digests, so that the time taken tells nothing of the token, not even its length.
func (s *Server) isToken(offered string) bool {
	digest := sha256.Sum256([]byte(offered))
	return subtle.ConstantTimeCompare(digest[:], s.tokenDigest[:]) == 1
}
