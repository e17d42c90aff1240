package engine

func pathExact() Option { return Quiet() }
