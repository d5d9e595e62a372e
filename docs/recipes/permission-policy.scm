;; Reading is free, a force push is never allowed, and everything else needs a person.
(define always-allowed '("read" "grep" "glob" "todo"))

(advise! 'execute-tool 'around 'permission-policy
  (lambda (execute name arguments)
    (cond
      [(string-contains? (or (ref arguments 'command) "") "push --force") (deny "Force pushes are not allowed here.")]
      [(member name always-allowed) (execute name arguments)]
      [else
       (let ([kind (ref (request-permission (hash 'toolCallId (tool-call-id) 'title name 'rawInput arguments)) 'kind)])
         (when (equal? kind "allow_always") (set! always-allowed (cons name always-allowed)))
         (if (member kind '("allow_once" "allow_always")) (execute name arguments) (deny "The operator said no.")))])))
